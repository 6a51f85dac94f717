import{a as o,b as r}from"./chunk-LG67CYZG.js";import"./chunk-M4JMV6QR.js";import"./chunk-6FCGPN3H.js";export{o as muteProject,r as spreadMutes};
