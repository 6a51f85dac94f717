import{a as o,b as r}from"./chunk-T2J7XLVY.js";import"./chunk-P67GQTPO.js";import"./chunk-OZKDRLMX.js";export{r as keepMutes,o as muteProject};
