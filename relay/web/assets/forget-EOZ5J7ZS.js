import{a as o}from"./chunk-GYY7R2OG.js";import"./chunk-GPK5YFWR.js";import"./chunk-6FCGPN3H.js";export{o as forget};
