import{a as o}from"./chunk-YVY3ZZDY.js";import"./chunk-RYZIR2TW.js";import"./chunk-FBWPBXWJ.js";export{o as forget};
