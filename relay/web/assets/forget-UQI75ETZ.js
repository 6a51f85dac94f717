import{a as o}from"./chunk-QEJSDJIM.js";import"./chunk-Y75DQXW6.js";import"./chunk-VGTXPM35.js";export{o as forget};
