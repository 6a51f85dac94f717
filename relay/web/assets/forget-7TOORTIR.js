import{a as o}from"./chunk-JJZQMGCJ.js";import"./chunk-XU63YVZ5.js";import"./chunk-GD27VBVT.js";export{o as forget};
