import{a as o}from"./chunk-OIRUHQXF.js";import"./chunk-ANNUSVDI.js";import"./chunk-Y7AWEPG3.js";export{o as forget};
