import{a as o,b as r}from"./chunk-YZR3I3AF.js";import"./chunk-4IB2VNBR.js";import"./chunk-ESVZ2VMV.js";export{r as keepMutes,o as muteProject};
