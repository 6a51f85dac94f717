import{a as o}from"./chunk-Q3UJWAKB.js";import"./chunk-OHZQVFT7.js";import"./chunk-QJCFULB6.js";export{o as forget};
