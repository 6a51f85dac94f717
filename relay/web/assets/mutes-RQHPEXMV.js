import{a as o,b as r}from"./chunk-AHLNKPMM.js";import"./chunk-C3Y34FE7.js";import"./chunk-Y7AWEPG3.js";export{o as muteProject,r as spreadMutes};
