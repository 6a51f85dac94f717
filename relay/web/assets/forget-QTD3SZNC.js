import{a as o}from"./chunk-Z4ODIJYV.js";import"./chunk-Z6LKGHRI.js";import"./chunk-PWJO6BPU.js";export{o as forget};
