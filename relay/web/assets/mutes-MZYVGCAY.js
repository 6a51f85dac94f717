import{a as o,b as r}from"./chunk-6PI6O747.js";import"./chunk-ORNC5QO3.js";import"./chunk-A43XQXSM.js";export{o as muteProject,r as spreadMutes};
