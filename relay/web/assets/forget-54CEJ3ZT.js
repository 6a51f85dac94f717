import{a as o}from"./chunk-7Y74FJAZ.js";import"./chunk-Z57BQKVW.js";import"./chunk-LWK2BEHW.js";export{o as forget};
