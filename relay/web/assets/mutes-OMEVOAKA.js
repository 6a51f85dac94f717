import{a as o,b as r}from"./chunk-3AYHJCL4.js";import"./chunk-NJKAGIIT.js";import"./chunk-VGTXPM35.js";export{o as muteProject,r as spreadMutes};
