import{a as o,b as r,c as m,d as p,e as t,f as e}from"./chunk-BUVL3TEN.js";import"./chunk-MGL7ZNZY.js";export{p as keepWishes,m as live,r as timeZone,e as toggled,o as unreadWishes,t as wish};
