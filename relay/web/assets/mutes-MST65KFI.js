import{a as o,b as r}from"./chunk-PHKK7S73.js";import"./chunk-ZACM4UXL.js";import"./chunk-FCXEMST5.js";export{r as keepMutes,o as muteProject};
