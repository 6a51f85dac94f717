import{a as o,b as r,c as m,d as p,e as t}from"./chunk-P7275NHC.js";import"./chunk-HPYFH334.js";import"./chunk-UCQCS72Y.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
