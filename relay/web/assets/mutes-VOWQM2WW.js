import{a as o,b as r}from"./chunk-TCHHRYL6.js";import"./chunk-B3ZK54UG.js";import"./chunk-QLXZDDXO.js";export{o as muteProject,r as spreadMutes};
