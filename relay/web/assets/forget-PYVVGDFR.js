import{a as o}from"./chunk-MWWTW3P2.js";import"./chunk-JXG3NSJY.js";import"./chunk-ESVZ2VMV.js";export{o as forget};
