import{a as o}from"./chunk-DCRALUBP.js";import"./chunk-6KN4LC33.js";import"./chunk-OZKDRLMX.js";export{o as forget};
