import{a as o,b as r,c as m,d as p,e as t}from"./chunk-PQO3VD4I.js";import"./chunk-MZ7DNSGP.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
