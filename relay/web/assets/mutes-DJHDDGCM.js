import{a as o,b as r}from"./chunk-PTA7NFSS.js";import"./chunk-PQO3VD4I.js";import"./chunk-MZ7DNSGP.js";export{o as muteProject,r as spreadMutes};
