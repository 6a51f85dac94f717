import{a as o,b as r}from"./chunk-M4L7L6Z7.js";import"./chunk-AKNOXM2V.js";import"./chunk-PWJO6BPU.js";export{r as keepMutes,o as muteProject};
