import{a as o,b as r}from"./chunk-OWIVFQC3.js";import"./chunk-NWPNOPZH.js";import"./chunk-IWZET75Z.js";export{r as keepMutes,o as muteProject};
