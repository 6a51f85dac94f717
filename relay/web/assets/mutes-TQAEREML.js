import{a as o,b as r}from"./chunk-7IMPRS4K.js";import"./chunk-YNBMQJPG.js";import"./chunk-FBWPBXWJ.js";export{r as keepMutes,o as muteProject};
