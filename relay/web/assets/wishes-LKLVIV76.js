import{a as o,b as r,c as m,d as p,e as t}from"./chunk-C3Y34FE7.js";import"./chunk-Y7AWEPG3.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
