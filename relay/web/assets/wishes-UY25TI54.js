import{a as o,b as r,c as m,d as p,e as t,f as e}from"./chunk-NWPNOPZH.js";import"./chunk-IWZET75Z.js";export{p as keepWishes,m as live,r as timeZone,e as toggled,o as unreadWishes,t as wish};
