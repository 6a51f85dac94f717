import{a as o}from"./chunk-NMP24MXP.js";import"./chunk-ISBCLKKE.js";import"./chunk-LRQTIG3X.js";export{o as forget};
