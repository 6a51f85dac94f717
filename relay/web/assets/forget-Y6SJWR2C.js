import{a as o}from"./chunk-2PCVJ2HC.js";import"./chunk-RXJKRZE7.js";import"./chunk-A43XQXSM.js";export{o as forget};
