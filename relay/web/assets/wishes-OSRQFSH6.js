import{a as o,b as r,c as m,d as p,e as t}from"./chunk-DB73QLPK.js";import"./chunk-5V5DZTNA.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
