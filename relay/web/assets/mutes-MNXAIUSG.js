import{a as o,b as r}from"./chunk-DRCVFXSU.js";import"./chunk-DEOYH3M2.js";import"./chunk-6UC4BHQB.js";export{r as keepMutes,o as muteProject};
