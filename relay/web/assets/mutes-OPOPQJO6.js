import{a as o,b as r}from"./chunk-ES44ENXA.js";import"./chunk-QHYTOCAS.js";import"./chunk-GD27VBVT.js";export{o as muteProject,r as spreadMutes};
