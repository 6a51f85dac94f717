import{a as o,b as r,c as m,d as p,e as t}from"./chunk-AVWBLC2W.js";import"./chunk-P6HKZDSI.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
