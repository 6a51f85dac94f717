import{a as o}from"./chunk-3LAJ3ZJI.js";import"./chunk-RA4ADJDN.js";import"./chunk-QLXZDDXO.js";export{o as forget};
