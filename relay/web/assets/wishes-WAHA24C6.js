import{a as o,b as r,c as m,d as p,e as t}from"./chunk-M4JMV6QR.js";import"./chunk-6FCGPN3H.js";export{m as keepWishes,r as timeZone,t as toggled,o as unreadWishes,p as wish};
