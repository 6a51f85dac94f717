import{a as o,b as r}from"./chunk-IEGGJ6L4.js";import"./chunk-AVWBLC2W.js";import"./chunk-P6HKZDSI.js";export{o as muteProject,r as spreadMutes};
