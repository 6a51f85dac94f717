import{a as o}from"./chunk-MUM2HKTW.js";import"./chunk-RXZYENNV.js";import"./chunk-FCXEMST5.js";export{o as forget};
