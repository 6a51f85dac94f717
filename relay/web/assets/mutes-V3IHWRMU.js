import{a as o,b as r}from"./chunk-YTTCGTF2.js";import"./chunk-YFSBCPQI.js";import"./chunk-QJCFULB6.js";export{r as keepMutes,o as muteProject};
