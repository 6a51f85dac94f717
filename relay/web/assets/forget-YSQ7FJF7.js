import{a as o}from"./chunk-BX5DQTEG.js";import"./chunk-XGV46ZSC.js";import"./chunk-MGL7ZNZY.js";export{o as forget};
