import{a as o,b as r,c as m,d as p,e as t}from"./chunk-NJKAGIIT.js";import"./chunk-VGTXPM35.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
