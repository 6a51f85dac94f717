import{a as o,b as r,c as m,d as p,e as t}from"./chunk-OIMNHBOA.js";import"./chunk-R37LEVFC.js";import"./chunk-XY6Q7AIN.js";export{m as invite,o as pair,r as recover,t as remove,p as setRole};
