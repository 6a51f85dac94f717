import{a as o,b as r,c as m,d as p,e as t}from"./chunk-JBZ2A7YS.js";import"./chunk-EERERAT7.js";import"./chunk-CGG4JQ66.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
