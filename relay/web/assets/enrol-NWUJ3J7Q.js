import{a as o,b as r,c as m,d as p,e as t,f as e}from"./chunk-3FJH5K36.js";import"./chunk-5V5DZTNA.js";export{m as invite,t as nameSummaryKey,o as pair,r as recover,e as remove,p as setRole};
