import{a as o,b as r}from"./chunk-6LHLNNOQ.js";import"./chunk-WDENGQ2U.js";import"./chunk-4IS6B3QX.js";export{r as keepMutes,o as muteProject};
