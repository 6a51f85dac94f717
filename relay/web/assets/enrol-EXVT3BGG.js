import{a as o,b as r,c as m,d as p,e as t,f as e}from"./chunk-BKZJ2OFO.js";import"./chunk-GD27VBVT.js";export{m as invite,t as nameSummaryKey,o as pair,r as recover,e as remove,p as setRole};
