import{a as o,b as r}from"./chunk-OUN7KLYY.js";import"./chunk-LQIHYC6Y.js";import"./chunk-LRQTIG3X.js";export{r as keepMutes,o as muteProject};
