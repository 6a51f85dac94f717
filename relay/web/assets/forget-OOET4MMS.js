import{a as o}from"./chunk-3DB56ILT.js";import"./chunk-G3VAIVSY.js";import"./chunk-IWZET75Z.js";export{o as forget};
