import{a as o,b as r,c as m,d as p,e as t}from"./chunk-ORNC5QO3.js";import"./chunk-A43XQXSM.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
