import{a as o,b as r,c as m,d as p,e as t}from"./chunk-2TLU3SYD.js";import"./chunk-AFUNUG6P.js";import"./chunk-M2XFFG6C.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
