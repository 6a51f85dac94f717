import{a as o,b as r}from"./chunk-7QRGJJUR.js";import"./chunk-WSASGNEX.js";import"./chunk-7N5J66MS.js";export{r as keepMutes,o as muteProject};
