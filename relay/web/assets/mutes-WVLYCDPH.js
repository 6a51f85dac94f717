import{a as o,b as r}from"./chunk-DL5CEGOY.js";import"./chunk-BUVL3TEN.js";import"./chunk-MGL7ZNZY.js";export{r as keepMutes,o as muteProject};
