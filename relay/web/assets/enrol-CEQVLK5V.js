import{a as o,b as r,c as m,d as p,e as t}from"./chunk-BCUDLSH3.js";import"./chunk-UF7BKAAJ.js";import"./chunk-2ZOCSYII.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
