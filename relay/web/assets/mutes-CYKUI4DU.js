import{a as o,b as r}from"./chunk-ES2RM6UR.js";import"./chunk-VNUZZ3OE.js";import"./chunk-LWK2BEHW.js";export{r as keepMutes,o as muteProject};
