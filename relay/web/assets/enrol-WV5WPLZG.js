import{a as o,b as r,c as m,d as p,e as t}from"./chunk-G3BP4MVB.js";import"./chunk-XKXZAJWK.js";import"./chunk-PGSUI2PV.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
