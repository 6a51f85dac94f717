import{a as o,b as r,c as m,d as p,e as t}from"./chunk-EUC5JGXV.js";import"./chunk-K4ZLYRWC.js";import"./chunk-EK3I6FMA.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
