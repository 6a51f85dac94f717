import{a as o,b as r,c as m,d as p,e as t}from"./chunk-VUUCRR5N.js";import"./chunk-XVICJSFI.js";import"./chunk-G6SWCMAZ.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
